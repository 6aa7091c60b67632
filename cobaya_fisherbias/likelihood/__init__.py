"""`TwoPoint`, its mocks, and the other likelihoods of an input as parts of one vector."""
