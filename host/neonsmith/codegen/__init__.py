"""Plans a model's memory, and renders its C."""
