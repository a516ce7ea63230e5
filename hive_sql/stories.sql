CREATE EXTERNAL TABLE IF NOT EXISTS stored_stories (
  id STRING COMMENT 'Stays the same while the story grows, and when it is found again',
  method STRING COMMENT 'ice or compression',
  keywords ARRAY<STRING> COMMENT 'The words that its authors share, most telling first',
  started_at TIMESTAMP COMMENT 'Time of its first post, in UTC',
  ended_at TIMESTAMP COMMENT 'Time of its last post so far, in UTC',
  posts BIGINT COMMENT 'Its posts, or those of them that a stream under load sampled',
  authors BIGINT COMMENT 'Their distinct authors',
  score DOUBLE COMMENT 'Higher is better. It compares only the stories of one method',
  typical_posts ARRAY<STRUCT<post_key:STRING,id:STRING,created_at:TIMESTAMP>> COMMENT 'Join posts for their text, which is not kept here',
  withdrawn BOOLEAN COMMENT 'Whether a later run over its interval no longer found it',
  revision BIGINT COMMENT 'The highest revision of an id and start holds'
)
COMMENT 'Every version of every story, until compaction. Query the view stories'
PARTITIONED BY (`day` STRING COMMENT 'UTC day of started_at, as YYYY-MM-DD')
STORED AS PARQUET
LOCATION '${hivevar:warehouse}/stories'
TBLPROPERTIES (
  'tocsin.format' = '1', 'tocsin.time' = 'started_at', 'tocsin.revised' = 'id,started_at'
);

CREATE VIEW IF NOT EXISTS stories
COMMENT 'What people talked about, found without a topic'
AS SELECT s.*
FROM stored_stories s
JOIN (
  SELECT id, started_at, max(revision) AS revision FROM stored_stories GROUP BY id, started_at
) newest
  ON s.id = newest.id AND s.started_at = newest.started_at AND s.revision = newest.revision
WHERE NOT s.withdrawn;
