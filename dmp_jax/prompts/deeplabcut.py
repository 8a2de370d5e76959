"""Points in DeepLabCut's tables: its labels, or its predictions."""

SEPARATOR = "/"  # In a point's id, between an individual and its body part.
