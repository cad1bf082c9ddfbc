"""The catalogue's tables. Labels and models are stored as bytes, because they may hold lone surrogates."""

import zlib

from foldlog.engine.store.journal import SNAPSHOT_VERSION
from foldlog.engine.store.rows import FORMAT_VERSION
from foldlog.projections.events import EVENT_TYPES
from foldlog.projections.totals import Totals

USAGE_COLUMNS = Totals.__struct_fields__

TABLES = f"""
-- `revision` changes with every write, and `epoch` whenever something is taken away.
CREATE TABLE IF NOT EXISTS progress (epoch INTEGER, revision INTEGER);
INSERT INTO progress SELECT random(), random() WHERE NOT EXISTS (SELECT 1 FROM progress);
CREATE TABLE IF NOT EXISTS bookmarks (follower TEXT PRIMARY KEY, bookmark BLOB);

CREATE TABLE IF NOT EXISTS sessions (
    number INTEGER PRIMARY KEY, id TEXT UNIQUE, parent TEXT, position INTEGER, updated_ms INTEGER,
    unread INTEGER, has_ended_a_turn INTEGER, tally BLOB,
    -- The rest comes from the session's state, which is yet to be loaded if it is `behind`.
    behind INTEGER, status TEXT, problem TEXT, context_tokens INTEGER, context_window INTEGER
);
CREATE INDEX IF NOT EXISTS by_parent ON sessions (parent) WHERE parent IS NOT NULL;
CREATE INDEX IF NOT EXISTS by_status ON sessions (status);
CREATE INDEX IF NOT EXISTS by_time ON sessions (updated_ms);
CREATE INDEX IF NOT EXISTS with_unread ON sessions (number) WHERE unread > 0;
CREATE INDEX IF NOT EXISTS left_behind ON sessions (number) WHERE behind;
CREATE TABLE IF NOT EXISTS labels (
    number INTEGER, name BLOB, value BLOB, PRIMARY KEY (number, name)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_label ON labels (name, value);
CREATE TABLE IF NOT EXISTS incidents (number INTEGER, kind TEXT, PRIMARY KEY (number, kind)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS usage (
    number INTEGER, model BLOB, {", ".join(USAGE_COLUMNS)}, PRIMARY KEY (number, model)
) WITHOUT ROWID;

-- A message's words are indexed under the number of the event that holds them, which is at `source`.
-- The index keeps no text, so it cannot take a message out: one is found only while it has a passage.
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5 (
    text, content = '', columnsize = 0, tokenize = "unicode61 remove_diacritics 2 categories 'L* N* M* Co'"
);
CREATE TABLE IF NOT EXISTS passages (
    number INTEGER PRIMARY KEY, session TEXT, position INTEGER, source INTEGER, UNIQUE (session, position)
);
CREATE TABLE IF NOT EXISTS summarising (session TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS revised (session TEXT PRIMARY KEY) WITHOUT ROWID;
"""

VERSION = 1 + zlib.crc32(repr((TABLES, SNAPSHOT_VERSION, FORMAT_VERSION, sorted(EVENT_TYPES))).encode()) // 4
"""A catalogue is built anew when its tables, `evolve` or the events that can be read have changed."""

CREATE = f"BEGIN IMMEDIATE; {TABLES} PRAGMA user_version = {VERSION}; COMMIT"

SESSION_DETAILS = ("labels", "incidents", "usage")

CLEAR_SEARCH = (
    "INSERT INTO words (words) VALUES ('delete-all')",
    *[f"DELETE FROM {table}" for table in ("passages", "summarising", "revised")],
    "DELETE FROM bookmarks WHERE follower = 'search'",
    "UPDATE progress SET epoch = random()",
)
CLEAR_ALL = (*CLEAR_SEARCH, *[f"DELETE FROM {name}" for name in ("bookmarks", "sessions", *SESSION_DETAILS)])
