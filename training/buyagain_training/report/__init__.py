"""`report`: one HTML file about the shop and the model."""
