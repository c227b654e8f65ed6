"""Layer 4: what is kept on disk. The SQLite store, and small files in the user's data folder."""
