"""Kafka: its settings, our two topics, and the shipper that empties the spool into them."""
