PRAGMA application_id = 77;
PRAGMA user_version = -3;
CREATE TABLE "odd ""name""" ("a,b", [rowid] TEXT, oid REAL);
INSERT INTO "odd ""name""" (_rowid_, "a,b", rowid, oid) VALUES (-5, 1, '007', 1), (90, 1.0, NULL, 0.1);
CREATE TABLE anything (v);
INSERT INTO anything VALUES (NULL), (-9223372036854775808), (9223372036854775807), (9e999), (-9e999), (-0.0),
    (5e-324), (1e15), (''), ('it''s'), ('é😀'), ('a' || char(13, 10) || '.quit' || char(10) || '; --'),
    ('line' || char(10) || '.tables' || char(9)), (CAST(x'610062' AS TEXT)), (CAST(x'fffe' AS TEXT)), (x''), (x'fffe'), (x'6162'),
    (zeroblob(70000)), (char(27) || '[2J');
DELETE FROM anything WHERE rowid = 8;
CREATE TABLE parent (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE COLLATE NOCASE) STRICT;
CREATE TABLE child (parent REFERENCES later, n CHECK (n > 0), twice AS (n * 2), thrice AS (n * 3) STORED);
CREATE TABLE later (code TEXT PRIMARY KEY, rank INTEGER);
CREATE TABLE pairs (a, b, PRIMARY KEY (b DESC, a)) WITHOUT ROWID;
CREATE TABLE descending (id INTEGER PRIMARY KEY DESC);
INSERT INTO parent (name) VALUES ('Ann'), ('Bo'), ('Cy');
DELETE FROM parent WHERE id = 3;
INSERT INTO later (rowid, code) VALUES (12, 'x');
INSERT INTO child VALUES ('x', 4);
INSERT INTO pairs VALUES (1, 2), (3, x'00');
INSERT INTO descending VALUES (40), (30);
CREATE INDEX partial ON child (n + 1) WHERE n > 2 -- it ends in a comment
;
CREATE VIEW names AS SELECT name FROM parent;
CREATE TRIGGER instead INSTEAD OF INSERT ON names BEGIN INSERT INTO parent (name) VALUES (new.name); END;
CREATE TRIGGER counting AFTER INSERT ON parent BEGIN UPDATE later SET rank = new.id; END;
CREATE VIRTUAL TABLE docs USING fts5 (body);
CREATE VIRTUAL TABLE bare USING fts5 (body, content = '');
CREATE VIRTUAL TABLE boxes USING rtree (id, low, high);
INSERT INTO docs VALUES ('heart failure'), ('broken arm');
INSERT INTO bare (rowid, body) VALUES (7, 'heart');
INSERT INTO boxes VALUES (1, 0.5, 2);
ANALYZE;
