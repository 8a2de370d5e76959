"""The Pathtracker challenge: does the dot that starts on the red marker end on the blue one?"""
