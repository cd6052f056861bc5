"""The models that training fits. A learner is a function from a `Course` to a `Scorer`."""
