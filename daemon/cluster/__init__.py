"""Retraining on a Dask cluster. Imported only if the settings name one."""
