-- information_schema.columns with Postgres's names for the types.
SELECT * REPLACE (
    CASE
        WHEN data_type LIKE 'Timestamp(%,%' THEN 'timestamp with time zone'
        WHEN data_type LIKE 'Timestamp%' THEN 'timestamp without time zone'
        WHEN data_type LIKE '%Utf8%' AND data_type NOT LIKE '%(%' THEN 'text'
        WHEN data_type = 'Float64' THEN 'double precision'
        WHEN data_type = 'Float32' THEN 'real'
        WHEN data_type = 'Int64' THEN 'bigint'
        WHEN data_type = 'Int32' THEN 'integer'
        WHEN data_type = 'UInt64' OR data_type LIKE 'Decimal%' THEN 'numeric'
        WHEN data_type LIKE 'Date%' THEN 'date'
        WHEN data_type = 'Binary' THEN 'bytea'
        WHEN data_type LIKE 'List%' THEN 'ARRAY'
        ELSE lower(data_type)
    END AS data_type
)
FROM information_schema.columns
