"""Water-quality standards and indices, applied to readings and to forecasts."""
