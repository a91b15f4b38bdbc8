"""The jobs that turn readings into forecasts, alerts and scores. The agenda in the database says what is due."""
