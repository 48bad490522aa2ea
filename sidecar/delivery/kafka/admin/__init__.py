"""Kafka's administrative requests: by kafka-python, or by librdkafka for logins that it lacks."""
