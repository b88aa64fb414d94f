-- One expression a line. PostgreSQL fails on each, and so must Weir.
1 / 0
1 % 0
1.0 / 0
1.5 % 0
value / 0
0::float8 / 0
value / amount
interval '1 day' / 0
2147483647 + 1
86400 * 365 * 100
-2147483647 - 2
9223372036854775807 + 1
amount * 9223372036854775807
32767::smallint + 1::smallint
abs(-9223372036854775807 - 1)
1e308::float8 * 10
1e-300::float8 * 1e-300::float8
1e38::real * 10::real
1e300::float8::real
'1e999'::float8
3e9::int
3e9::float8::int
'NaN'::float8::int
'Infinity'::float8::bigint
'1.5'::int
'abc'::float8
123.456::numeric(4, 2)
sqrt(-1)
sqrt(value)
ln(0)
log(-1)
log(1, 5)
exp(1000)
exp(-1000)
asin(2)
0 ^ -1
(-8) ^ 0.5
10 ^ 400
sin('Infinity'::float8)
substr('abc', 1, -1)
split_part('a,b', ',', 0)
timestamptz '2026-02-30'
timestamptz '2026-05-04 25:00'
timestamptz '2026-05-04 07:61'
timestamptz '2026-05-04 07:00 Mars/Olympus'
time AT TIME ZONE 'Mars/Olympus'
date_trunc('fortnight', time)
date_trunc('week', interval '20 days')
extract(hour FROM time::date)
extract(timezone FROM time::timestamp)
extract(dow FROM interval '1 day')
extract(day FROM time::time)
interval '1 day 2 days'
interval 'soon'
make_timestamp(2026, 2, 30, 0, 0, 0)
to_date('2026-13-01', 'YYYY-MM-DD')
to_date('31.04.2026', 'DD.MM.YYYY')
to_timestamp('2026-05-04 13:00', 'YYYY-MM-DD HH:MI')
to_timestamp('2026-05-04 08:00', 'YYYY-MM-DD HH24:MM')
time + time
sqrt(time)
