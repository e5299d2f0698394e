"""What the backends' elementwise families share: finding a chain of layers, tracing it, and planning its loops."""
