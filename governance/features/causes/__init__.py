"""The causes of the tasks that didn't end well, ranked and titled."""
