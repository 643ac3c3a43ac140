"""What every layer shares: the input boundary, the design operator, loops and statuses."""
