"""SAM 2.1 for single images. It learned from human labels, so it only helps the user to draw."""
