"""A video with its keyframes and results, in a folder that is saved at every edit."""
