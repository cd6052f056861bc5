"""The models that training fits."""
