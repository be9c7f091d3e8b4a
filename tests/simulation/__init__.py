"""The bugs that scripts/plant_bugs.py plants. The simulation itself is in C."""
