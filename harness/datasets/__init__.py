"""The files that users bring: goals, their recordings and pictures, and labelled replies."""
