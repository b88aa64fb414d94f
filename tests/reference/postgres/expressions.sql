-- One expression a line. Each is selected from every row of `samples`, and Weir must give PostgreSQL's value.

-- Literals and casts of times
timestamptz '2026-05-04 07:00'
timestamptz '2026-05-04'
timestamptz '2026-05-04T07:00:30.25'
timestamptz '2026-05-04T07:00Z'
timestamptz '2026-05-04 07:00:00+05:30'
timestamptz '2026-05-04 07:00:00 -0330'
timestamptz '2026-05-04 07:00-5'
timestamptz '2026-05-04 07:00 UTC'
timestamptz '2026-07-04 07:00 CET'
timestamptz '2026-05-04 07:00 Asia/Kolkata'
timestamptz '2026-05-04 7:05 PM'
timestamptz '2026-05-04 12:05 am'
timestamptz '2026/5/4 24:00'
timestamptz '20260504'
timestamptz 'epoch'
timestamptz '2025-10-26 02:30'
timestamptz '2025-03-30 02:30'
timestamptz '2025-11-02 01:30'
timestamptz '2025-03-09 02:30'
timestamptz '2025-04-06 01:45'
timestamptz '2025-10-05 02:15'
timestamptz '2150-07-01 12:00'
timestamptz '9999-12-31'
timestamptz '1969-07-20 20:17:40.1234567'
timestamp '2026-05-04 07:00+02'
timestamp with time zone '2026-05-04 07:00'
date '2026-05-04 23:59'
time '07:30'
time '7:30:15.5 pm'
time::date
time::timestamp
time::time
time::text
time::timestamp::text
time::date::text
time::time::text
time::date::timestamptz
time::timestamp::timestamptz
time::text::timestamptz
time::timestamp(0)
time::timestamptz(0)
time::timestamptz(3)
date(time)
time || ''
concat(time, '|', value, '|', amount, '|', flag, '|', label)
concat_ws(';', time::date, time::time, value)
time > '2025-10-26 02:30'
time >= '2025-03-30'
time < date '2025-03-30'
time < timestamp '2025-10-26 02:15'
time BETWEEN '2025-03-09 01:00' AND '2025-03-30 03:00'
time BETWEEN date '2025-03-09' AND timestamp '2025-10-26 03:00'
time IN ('2025-10-26 02:30', '2025-03-30 03:00', '2025-11-02 01:30')
time < '9999-12-31'
time::date = '2025-10-26'
time::date >= date '2025-10-26'
time::date IN ('2025-03-30', '2025-11-02')
time::time BETWEEN '01:00' AND '02:30'
time = ANY(ARRAY['2025-10-26 02:30', '2025-11-02 01:30']::timestamptz[])
coalesce(nullif(time, time), '2026-01-01 08:00')
greatest(time, '2025-10-26 02:30')
nullif(label, 'abc') || coalesce(label, '-')
greatest(time, date '2025-10-26')
least(time, timestamp '2025-03-30 02:30')
CASE WHEN flag THEN time ELSE date '2026-01-01' END
CASE time::date WHEN '2025-10-26' THEN 'autumn' ELSE 'other' END
current_date = now()::date
localtimestamp = current_timestamp::timestamp
localtime = now()::time

-- AT TIME ZONE
time AT TIME ZONE 'UTC'
time AT TIME ZONE 'Europe/Helsinki'
time AT TIME ZONE 'america/new_york'
time AT TIME ZONE 'Asia/Kathmandu'
time AT TIME ZONE 'CET'
time AT TIME ZONE 'EST'
time AT TIME ZONE '+02'
time AT TIME ZONE '-05:30'
time AT TIME ZONE 'UTC+3'
time AT TIME ZONE 'Etc/GMT+3'
time AT TIME ZONE interval '2 hours'
time AT TIME ZONE CASE WHEN flag THEN 'Asia/Tokyo' ELSE 'Europe/London' END
time AT TIME ZONE 'UTC' AT TIME ZONE 'Europe/Berlin'
time::timestamp AT TIME ZONE 'America/Chicago'
timestamp '2025-10-26 02:30' AT TIME ZONE 'Europe/Berlin'
timestamp '2025-03-30 02:30' AT TIME ZONE 'Europe/Berlin'
date '2025-07-01' AT TIME ZONE 'UTC'
'2025-07-01 12:00' AT TIME ZONE 'Asia/Tokyo'
timezone('Asia/Tokyo', time)
(time AT TIME ZONE 'Asia/Tokyo')::date
time AT TIME ZONE 'Asia/Tokyo' + interval '1 day'
extract(hour FROM time AT TIME ZONE 'Asia/Tokyo')
extract(epoch FROM time AT TIME ZONE 'Asia/Tokyo')

-- extract and date_part
extract(millennium FROM time)
extract(century FROM time)
extract(decade FROM time)
extract(year FROM time)
extract(isoyear FROM time)
extract(quarter FROM time)
extract(month FROM time)
extract(week FROM time)
extract(day FROM time)
extract(dow FROM time)
extract(isodow FROM time)
extract(doy FROM time)
extract(hour FROM time)
extract(minute FROM time)
extract(second FROM time)
extract(milliseconds FROM time)
extract(microseconds FROM time)
extract(epoch FROM time)
extract(timezone FROM time)
extract(timezone_hour FROM time)
extract(timezone_minute FROM time)
extract('hour' FROM time)
extract(dow FROM time::date)
extract(epoch FROM time::date)
extract(epoch FROM time::time)
extract(hour FROM time::time)
extract(hour FROM time::timestamp)
date_part('hour', time)
date_part('second', time)
date_part('hour', time::date)
date_part('DOW', time)
extract(minute FROM time) / 20
date_part('hour', time) / 6
floor(extract(minute FROM time) / 20) * 20
(extract(minute FROM time) / 12)::int
(date_part('minute', time) / 12)::int
extract(hour FROM time)::int / 6
extract(hour FROM time) % 6
extract(hour FROM time) + extract(minute FROM time) / 60
extract(hour FROM time) || ':00'
extract(second FROM time)::text
floor(extract(epoch FROM time) / 300) * 300
extract(epoch FROM time)::bigint

-- date_trunc and date_bin
date_trunc('millisecond', time)
date_trunc('second', time)
date_trunc('minute', time)
date_trunc('hour', time)
date_trunc('day', time)
date_trunc('week', time)
date_trunc('month', time)
date_trunc('quarter', time)
date_trunc('year', time)
date_trunc('decade', time)
date_trunc('century', time)
date_trunc('Days', time)
date_trunc('day', time, 'Asia/Kolkata')
date_trunc('hour', time, 'Asia/Kathmandu')
date_trunc('week', time, 'America/Sao_Paulo')
date_trunc('day', time::timestamp)
date_trunc('month', time::date)
date_trunc('day', time AT TIME ZONE 'UTC')
date_trunc(CASE WHEN flag THEN 'day' ELSE 'hour' END, time)
date_trunc('hour', time - timestamptz '2025-03-01')
date_trunc('year', interval '27 months 3 days')
date_bin('15 minutes', time, '2020-01-01')
date_bin(interval '1 day', time, timestamptz '2020-01-01')
date_bin('7 hours', time, date '2030-01-01')
date_bin('1 day', time AT TIME ZONE 'Europe/Berlin', timestamp '2001-01-01')

-- Arithmetic on times
time + interval '1 day'
time - interval '1 day'
time + interval '24 hours'
time + interval '1 month'
time - interval '1 year 1 month 1 day 1 hour'
time + '90 minutes'
interval '1 week' + time
time::timestamp + interval '1 day'
time::date + 1
time::date - 30
7 + time::date
time::date + interval '36 hours'
time::date - interval '1 second'
time::date + time '07:30'
time::date - date '2025-01-01'
(time::date - date '2025-01-01') / 7
time - timestamptz '2025-03-01'
time - '2025-03-01 06:00'
time - date '2025-03-01'
time - time::timestamp
time::timestamp - timestamp '2025-11-01'
time::time + interval '23 hours'
time::time - time '01:00'
time + id * interval '1 hour'
time + interval '1 day' * (id % 3)
timestamptz '2025-03-01' + (time - timestamptz '2025-03-01')
time - timestamptz '2025-10-24' > interval '1 day'
time - timestamptz '2025-10-24' > '49 hours'
time - timestamptz '2025-10-24' BETWEEN interval '1 day' AND interval '1 month'
(time - timestamptz '2025-03-01')::text
extract(epoch FROM time - timestamptz '2025-03-01')
extract(day FROM time - timestamptz '2025-04-01')
extract(hour FROM time - timestamptz '2025-04-01')
extract(minute FROM time - timestamptz '2025-04-01')
extract(epoch FROM (time - timestamptz '2025-03-01') / 7)
(extract(epoch FROM time - date_trunc('day', time)) / 3600)::int
round(extract(epoch FROM time - date_trunc('day', time)) / 3600)
extract(epoch FROM least(time - date_trunc('day', time), interval '90 minutes'))
coalesce(time - nullif(time, time), interval '0')
age(time, timestamptz '2024-01-31 12:00')
age(timestamp '2025-06-15', time::timestamp)
make_timestamp(2025, 10, 26, 2, 30, 1.5)
make_timestamptz(2025, 10, 26, 2, 30, 0)
make_timestamptz(2025, 7, 1, 2, 30, 0, 'Asia/Tokyo')
make_timestamptz(2025, 7, 1, 2, 30, 0, '+02')
make_date(2024, 2, 29)
make_time(7, 30, 0)

-- Intervals
interval '1 day 2 hours 3 minutes 4.5 seconds'
interval '1.5 hours'
interval '1.5 days'
interval '1.5 months'
interval '1.5 years'
interval '1.5 weeks'
interval '90'
interval '1h30m'
interval '01:30'
interval '100:00:01.5'
interval '1 02:03:04'
interval '-1 day +02:00'
interval '-1 day 2 hours'
interval '3 days ago'
interval 'P1Y2M3DT4H5M6S'
interval 'PT90M'
interval '5' minute
- interval '1 day 2 hours'
'2 mons 500 ms'::interval
interval '1 day' = interval '24 hours'
interval '1 day' > interval '25 hours'
interval '1 month' < interval '31 days'
interval '1 day' IN (interval '24 hours', interval '1 hour')
interval '1 hour' * 2.5
interval '1 month' / 7
interval '1 month 1 day' * 0.3
interval '1 day' - interval '1 hour'
(interval '1 year 2 months -3 days 04:05:06.7')::text
extract(epoch FROM interval '1 day 1 hour')
extract(epoch FROM interval '1 year 1 month')
extract(epoch FROM interval '-1.5 seconds')
extract(hour FROM interval '100 hours')
extract(day FROM interval '100 hours')
extract(month FROM interval '14 months')
extract(year FROM interval '14 months')
extract(second FROM interval '61.5 seconds')

-- to_char, to_timestamp and to_date
to_char(time, 'YYYY-MM-DD')
to_char(time, 'YYYY-MM-DD HH24:MI:SS')
to_char(time, 'yyyy-mm-dd"T"hh24:mi:ss.ms')
to_char(time, 'HH12:MI AM, hh:mi p.m.')
to_char(time, 'Day, DD Month YYYY')
to_char(time, 'FMDay, FMDDth FMMonth')
to_char(time, 'DY dy Dy MON mon Mon DAY MONTH')
to_char(time, 'IYYY-"W"IW-ID IDDD IYY IY I')
to_char(time, 'D DDD W WW Q CC J YYY YY Y')
to_char(time, 'SSSS US FF1 FF4')
to_char(time, 'TZ tz OF TZH:TZM')
to_char(time, 'YYYYMMDDHH24MISS')
to_char(time, 'DD.MM.YYYY "um" FMHH24 \"')
to_char(time::date, 'YYYY-MM-DD HH24 OF')
to_char(time::timestamp, 'HH24:MI TZ OF')
to_char(time AT TIME ZONE 'Asia/Tokyo', 'YYYY-MM-DD HH24:MI')
to_char(time::time, 'HH24:MI:SS')
to_char(interval '27 hours 5 minutes', 'HH24:MI:SS')
to_char(time - timestamptz '2020-01-01', 'DD "days" HH24:MI')
to_char(value, '9999990.00')
to_char(value, 'FM9,999,990.0')
to_char(amount, '0000000000')
to_char(amount, 'FM9G999G999G999')
to_char(0.125, '0.00')
to_char(0.5, '9.9')
to_char(12.0, 'FM999.99')
to_char(42.45, 'FM990.0%')
to_timestamp(1777881600)
to_timestamp(1777881600.25)
to_timestamp(-1.5)
to_timestamp(floor(extract(epoch FROM time) / 900) * 900)
to_timestamp('2025-10-26 02:30', 'YYYY-MM-DD HH24:MI')
to_timestamp('09.03.2025 02:30:15', 'DD.MM.YYYY HH24:MI:SS')
to_timestamp('5/4/26 7:05 PM', 'MM/DD/YY HH12:MI AM')
to_timestamp('04 May 2026', 'DD Mon YYYY')
to_timestamp('Monday, December 7, 2026', 'Day, Month DD, YYYY')
to_timestamp('20260504073000', 'YYYYMMDDHH24MISS')
to_timestamp('2026-05-04T07:30:00.25', 'YYYY-MM-DD"T"HH24:MI:SS.MS')
to_timestamp('2026-05-04 07:30 -05:30', 'YYYY-MM-DD HH24:MI TZH:TZM')
to_timestamp('2026-05-04', 'YYYY-MM-DD HH24:MI')
to_timestamp('2026 124', 'YYYY DDD')
to_timestamp(to_char(time, 'YYYY-MM-DD HH24:MI:SS.US'), 'YYYY-MM-DD HH24:MI:SS.US')
to_date('04/05/2026', 'DD/MM/YYYY')
to_date('2026-05-04 08:00', 'YYYY-MM-DD')
to_date('699', 'YYM' || 'M')

-- Operators and their precedence
2 ^ 10
2 ^ 3 ^ 2
-2 ^ 2
2 * 3 ^ 2
1 + 2 ^ -1
value ^ 2
4 ^ 0.5
2 ^ 3 / 16
5 # 3
5 & 3 | 8
1 << 4 + 1
1 << 31
256 >> 2
'n' || 1 + 2
1 + 2 || 'n'
'a' || 2 * 3
1 IS DISTINCT FROM 2 AND false
1 IS NOT DISTINCT FROM 2 OR true
NOT value > 1
value > 1 IS NULL
1 BETWEEN 0 AND 2 = true
value NOTNULL

-- Integers
7 / 2
-7 / 2
7 % 3
-7 % 3
mod(-7, 3)
amount / 2
amount % 7
amount + 1
-amount
amount * 2 - id
2147483647::bigint + 1
2147483648 + 1
32767::smallint + 1
abs(amount)
sign(amount)
gcd(12, 18)
lcm(4, 6)
factorial(5) / 7
to_hex(255)
to_hex(-1)
true::int
2::boolean
'12'::int
round(5) / 2
floor(5) / 2
ceiling(amount) / 2
round(1250, -2)
trunc(1299, -2)

-- Rounding, numeric and floats
2.5::int
3.5::int
(-2.5)::int
2.4::int
2.5::float8::int
3.5::float8::int
(-0.5)::float8::bigint
value::int
value::bigint
value::numeric::int
CAST(value * 2 AS integer)
2.5::numeric(5, 1)::int
(amount / 2.0)::bigint
round(2.5)
round(-2.5)
round(2.5::float8)
round(value)
round(value::numeric)
round(value::numeric, 1)
round(value::numeric, 2)
round(2.675, 2)
round(1.005, 2)
round(1234.5, -2)
round(amount / 2.0)
round(100.0 * id / 8)
round(sqrt(6.25))
trunc(2.99)
trunc(0.29, 2)
trunc(value)
trunc(value::numeric, 1)
floor(value)
ceil(value)
floor(0.3 / 0.1)
floor(-2.5)::int
sign(value)
abs(value)
-value
0.1 + 0.2 = 0.3
0.1::float8 + 0.2 = 0.3
1.1 * 3 = 3.3
1.1 ^ 2 = 1.21
id * 0.1 = 0.3
7 / 2.0
1.0 / 3
5.5 % 2
0.3 % 0.1
1e3 + 1
1e-3::numeric
1e-12::float8::numeric
amount::numeric / 3
amount::numeric * 1.5
value::numeric(12, 2)
value::numeric(12, 1) * 2
round(value::numeric(12, 3), 2)::text
round(value::numeric(12, 3))::int
trunc(value::numeric(12, 3), 1)
floor(value::numeric(12, 3))::text
value::numeric(12, 2) / 7
value::numeric(12, 2) + value
value::numeric(12, 2) = value
value::numeric(12, 2) > 2.674
1.005::numeric(5, 2)
1.005::float8::numeric(5, 2)
0.1::float
0.1::real
0.1::real = 0.1
0.1::real * 3
0.1::real + 0.2::real
16777217::real::bigint
value::real::numeric
value * 3.6
value / 3.6 + 1 - amount
value / nullif(amount, 0)
CASE WHEN amount <> 0 THEN value / amount END
sqrt(abs(value))
cbrt(27)
exp(1)
ln(10)
log(1000)
log(10, 1000)
log(2, 8.0)::int
log10(0.001)
power(2, 10)
power(2, -1)
pow(value, 3)
pi()
degrees(1)
radians(180)
sin(value) + cos(value) + tan(value)
atan2(value, 2)
asin(1) + acos(0.5) + atan(1)
greatest(1, 2.5, NULL)
least(value, 0, amount)
coalesce(value, amount, 0) / 2
coalesce(amount, '0') / 2
CASE WHEN flag THEN 1 ELSE 2.5 END::int
amount = '7'
value > '2.5'
'1.5'::float8 + 1
' 1e3 '::float8

-- NaN and infinity that a query computes
'NaN'::float8
'NaN'::float8 = 'nan'::float8
'NaN'::float8 > 'Infinity'::float8
-('NaN'::float8) > 0
'Infinity'::float8 - 'Infinity'::float8 > 1e308
'Infinity'::float8 * value
'-inf'::float8 < value
1 / 'Infinity'::float8
greatest('NaN'::float8, value)
least('NaN'::float8, value)
sqrt('NaN'::float8)
0.0::float8 = -0.0::float8

-- Numbers as text
value::text
value::real::text
value || ' km/h'
1::float8::text
1e15::float8::text
1e14::float8::text
1e-5::float8::text
0.0001::float8::text
'-inf'::float8::text
1.50::text
(1.10 * 2)::text
(1.5 + 0.25)::text
value::numeric::text
round(value::numeric, 1) || ' km/h'
value::numeric(12, 3)::text
amount::text
flag::text
flag || '!'

-- Text
upper(label)
lower(label)
upper('straße')
initcap('hello wORLD-wide ßa 1b')
length(label)
char_length(label)
octet_length(label)
bit_length('ä')
label || label
label || NULL
concat(label, NULL, 1)
left(label, 2)
left(label, -2)
right(label, 2)
right(label, -2)
substring(label FROM 2 FOR 3)
substring(label FROM 0 FOR 3)
substr(label, -1, 3)
substr(label, 3)
position('a' IN label)
strpos(label, '')
trim(label)
trim(BOTH 'aA' FROM label)
ltrim(label)
rtrim(label, ' x')
btrim(E'\t a ')
lpad(label, 8, '*-')
rpad(label, 3)
lpad(id::text, 3, '0')
repeat(label, 2)
repeat('a', -1)
reverse(label)
replace(label, 'a', 'bb')
replace(label, '', 'x')
translate(label, 'abc', 'xy')
overlay('abcdef' PLACING 'XY' FROM 2 FOR 3)
split_part('a,b,c', ',', 2)
split_part('a,b,c', ',', -1)
split_part('a,b,c', ',', 9)
split_part('abc', '', 1)
ascii(label)
chr(228)
starts_with(label, 'a')
label::varchar(3)
label < 'b'
label = ''
label LIKE 'a%'
label LIKE '_b%'
label LIKE '%\%%'
label NOT LIKE '%a'
label ILIKE 'A%'
label SIMILAR TO '(a|A)%'
label SIMILAR TO 'a.c'
label NOT SIMILAR TO '_+[0-9]'
label ~ '^a.c$'
label ~* '^A'
label !~ '\d'
label ~ '\yMain\y'
E'a\nc' ~ 'a.c'
regexp_replace(label, '[aeiou]', '*')
regexp_replace(label, '[aeiou]', '*', 'gi')
regexp_replace(label, '(.)(.)', '\2\1')
regexp_replace(label, 'a', '$1 \&')
regexp_replace(label, '\s+', '', 'g')
(regexp_match(label, '(\d+)'))[1]
regexp_like(label, 'B', 'i')
regexp_count(label, 'a')
array_to_string(string_to_array('a,b,,c', ','), '|')
'yes'::boolean
E'a\tb'
'it''s'

-- Nulls
NULL + 1
value + NULL
time + NULL
NULL = NULL
NULL AND false
NULL OR true
NOT flag
flag IS NOT TRUE
flag IS UNKNOWN
value IS DISTINCT FROM 2.5
amount IN (7, NULL)
amount NOT IN (7, NULL)
amount NOT BETWEEN NULL AND 5
amount = ANY(ARRAY[7, 8])
amount <> ALL(ARRAY[7, 8])
amount > ALL(ARRAY[1, NULL])
nullif(amount, 7)
nullif(value, 2.5)
coalesce(label, 'none')
CASE amount WHEN NULL THEN 1 ELSE 0 END
CASE WHEN flag THEN 1 END
(amount, label) = (7, 'abc')
(amount, id) < (7, 9)
(amount, id) <> (7, 9)
upper(NULL)
round(NULL::numeric, 1)
date_trunc('day', NULL::timestamptz)
extract(hour FROM NULL::timestamptz)
to_char(NULL::timestamptz, 'YYYY')
to_char(time, NULL)
time AT TIME ZONE NULL
NULL::float8::int
NULL::interval::text
(ARRAY[1, 2, 3])[4]
amount IN (1, 2, 3, 7) AND amount IN (4, 5, 6, 8)
amount NOT IN (1, 2, 3, 7) OR amount NOT IN (4, 5, 6, 8)
array_length(ARRAY[]::int[], 1)
array_to_string(ARRAY[time, time], ',') || array_to_string(ARRAY[value, NULL], ',', '-')
100 / nullif(-value, 0)
CASE round(value) WHEN 0 THEN 'zero' END
date '2025-01-31' + greatest(interval '1 month', interval '2 days')
time + least(interval '2 days', interval '1 day', NULL::interval)
nullif(interval '1 day', interval '24 hours')
(ARRAY[extract(hour FROM time)])[1] / 2
