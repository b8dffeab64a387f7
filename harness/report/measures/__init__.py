"""What is measured on an episode, and the statistics that sum episodes up."""
