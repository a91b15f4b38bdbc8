"""What the five papers add to the forecasts: index series, what-if runs, components, and their own models."""
