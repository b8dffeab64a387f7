"""The Ray executor. Import Ray only after `nodes` has set its environment."""
