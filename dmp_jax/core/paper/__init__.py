"""The modules of the DMP paper, each with its equations' numbers."""
