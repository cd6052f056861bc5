"""Applies Shopify's and WooCommerce's events so that they agree with the shop's exports. See docs/webhooks.md."""
