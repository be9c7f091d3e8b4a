"""What runs in the child processes, which alone load the driver. They act and measure, and their parent judges."""
