"""`make gpu-test`: the agent and the limiter on a real GPU. Python 3.8's standard library is all that it needs."""
