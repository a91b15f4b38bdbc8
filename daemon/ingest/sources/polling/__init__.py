"""Sources that are asked over HTTP: any URL, the USGS Water Data OGC API, and OGC SensorThings."""
