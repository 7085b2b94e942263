"""What every layer shares: errors, dtypes, layouts, records and the plain data that passes between them."""
