CREATE EXTERNAL TABLE IF NOT EXISTS notes (
  id STRING COMMENT 'Unique to the note',
  event_id STRING COMMENT 'The event that it is about',
  author STRING COMMENT 'The analyst who was signed in, or the name that they gave',
  text STRING COMMENT 'What they wrote',
  recorded_at TIMESTAMP COMMENT 'When it was written, in UTC'
)
COMMENT 'What analysts told their colleagues of an event. Notes are only ever added, and never expire'
PARTITIONED BY (`day` STRING COMMENT 'UTC day of recorded_at, as YYYY-MM-DD')
STORED AS PARQUET
LOCATION '${hivevar:warehouse}/notes'
TBLPROPERTIES ('tocsin.format' = '1', 'tocsin.time' = 'recorded_at');
