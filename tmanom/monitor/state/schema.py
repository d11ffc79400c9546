"""The tables of the state, version by version. Times are Unix seconds.

Every later release opens these tables, but may discard the cache.
"""

VERSIONS = {
    1: (
        "CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL)",
        "CREATE TABLE layouts (id INTEGER PRIMARY KEY, flows TEXT NOT NULL)",
        """CREATE TABLE bins (
            start INTEGER PRIMARY KEY, layout INTEGER NOT NULL, rates BLOB NOT NULL
        )""",
        """CREATE TABLE events (
            id TEXT PRIMARY KEY, start INTEGER NOT NULL, ongoing INTEGER NOT NULL,
            record TEXT NOT NULL, opening TEXT
        )""",
        "CREATE INDEX ongoing_events ON events (ongoing, start)",
        "CREATE TABLE outbox (id INTEGER PRIMARY KEY, sink TEXT NOT NULL, notice TEXT NOT NULL)",
        "CREATE TABLE cache (name TEXT PRIMARY KEY, content BLOB NOT NULL)",
    ),
    2: (
        "ALTER TABLE bins ADD COLUMN misdated INTEGER NOT NULL DEFAULT 0",
        "CREATE INDEX misdated_bins ON bins (start) WHERE misdated",
        "ALTER TABLE events ADD COLUMN alias TEXT",
        "CREATE UNIQUE INDEX event_aliases ON events (alias)",
        "ALTER TABLE events ADD COLUMN announcement TEXT",
        "CREATE TABLE tracker (content BLOB NOT NULL)",
        """CREATE TABLE files (
            id INTEGER PRIMARY KEY, path BLOB NOT NULL UNIQUE, modified REAL NOT NULL,
            size INTEGER NOT NULL, problem TEXT, writing_since REAL
        )""",
        """CREATE TABLE old_files (
            folder BLOB PRIMARY KEY, names BLOB NOT NULL, stamps BLOB NOT NULL
        )""",
        """CREATE TABLE shares (
            id INTEGER PRIMARY KEY AUTOINCREMENT, files TEXT NOT NULL, head BLOB NOT NULL,
            start INTEGER NOT NULL, total REAL NOT NULL
        )""",
        """CREATE TABLE share_bins (
            share INTEGER NOT NULL, start INTEGER NOT NULL, layout INTEGER NOT NULL,
            rates BLOB NOT NULL, packets BLOB, flows BLOB, PRIMARY KEY (start, share)
        )""",
        """CREATE TABLE counts (
            measure TEXT NOT NULL, start INTEGER NOT NULL, layout INTEGER NOT NULL,
            rates BLOB NOT NULL, PRIMARY KEY (measure, start)
        )""",
        "CREATE INDEX bins_of_share ON share_bins (share)",
        """CREATE TABLE rejects (
            file TEXT NOT NULL, source TEXT NOT NULL, message TEXT NOT NULL,
            pieces INTEGER NOT NULL, time INTEGER NOT NULL, PRIMARY KEY (file, source, message)
        )""",
    ),
    3: (
        "DROP INDEX event_aliases",
        "UPDATE events SET alias = NULL",  # SQLite before 3.35 cannot drop the column
        "ALTER TABLE shares RENAME COLUMN files TO file",
        "CREATE TABLE record_files (path BLOB PRIMARY KEY, start INTEGER, until INTEGER)",
        "CREATE INDEX record_files_by_end ON record_files (until)",
        "CREATE TABLE sides (id TEXT PRIMARY KEY, until INTEGER NOT NULL, content BLOB NOT NULL)",
        """CREATE TABLE totals (
            start INTEGER PRIMARY KEY, observed REAL, expected REAL, lower REAL, upper REAL,
            score REAL
        )""",
        # `mark` is what the event's page shows of that, or NULL if the page is out of date.
        "CREATE TABLE pages (id TEXT PRIMARY KEY, mark TEXT)",
    ),
}
FORMAT_VERSION = max(VERSIONS)
