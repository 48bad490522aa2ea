"""From stored trials to scores: the metrics, and the judges that some of them need."""
