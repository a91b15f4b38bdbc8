"""Tables, migrations and every query. Takes and returns frames; knows no model."""
