"""The jinja2 templates: the frame of a model, and one template a workload family."""
