-- case_and_trimming
SELECT id, lower(name), upper(name), length(name), trim(ward), ltrim(ward), rtrim(name, 'ae'), trim(LEADING 'Mm' FROM name), name ILIKE 'MAR%', strip_accents(name) FROM visits;
-- cutting_and_padding
SELECT id, left(name, id % 9 - 4), right(name, id % 7 - 3), lpad(name, (id % 12 - 1)::INTEGER, 'xé'), rpad(name, (id % 10)::INTEGER, '.'), substr(name, 2, 3), repeat(name, id % 4 - 1) FROM visits;
-- searching
SELECT id, replace(name, 'a', '--'), replace(name, '', 'x'), split_part(name, ',', id % 11 - 5), split_part(name, '', id % 8 - 3), strpos(name, 'e'), position('é' IN name), contains(name, 'ar'), starts_with(name, 'D'), ends_with(name, '') FROM visits;
-- joining_text
SELECT id, name || '|' || id, 1 || id * 3 + 1, id - 1 || 2 = '02', concat(ward, name, cost, day), concat_ws(', ', ward, name, NULL), concat_ws(ward, name, 'x'), sha256(name) FROM visits;
-- similarity
SELECT DISTINCT a.name, b.name, levenshtein(a.name, b.name), jaro_similarity(a.name, b.name), jaro_winkler_similarity(a.name, b.name) FROM visits a, visits b WHERE a.id < 9 AND b.id < 9;
-- whole_numbers
SELECT id, floor(cost), ceil(cost), trunc(cost), sign(cost), floor(dose), ceil(dose), trunc(dose), sign(dose), floor(id), mod(id, 7), least(cost, dose, person), greatest(ward, name), ifnull(cost, 0), if(cost > 0, 'up', 'down') FROM visits;
-- mathematics
SELECT id, sqrt(id), cbrt(dose), exp(dose / 10), ln(id + 1), log(id + 1), log(2, id + 1), log2(id + 1), pow(dose, 3), sin(dose), cos(dose), tan(dose), asin(id / 600), acos(id / 600), atan(dose), atan2(dose, 2), radians(id), degrees(dose), pi() FROM visits;
-- attempts
SELECT id, TRY_CAST(name AS INTEGER), TRY_CAST(left(CAST(cost AS TEXT), 1) AS INTEGER), TRY_CAST(cost AS DECIMAL(3, 1)), TRY_CAST(left(CAST(day AS TEXT), 8) || (id % 35) AS DATE), ward IS DISTINCT FROM name, (cost > 0) IS NOT TRUE, (cost > 0) IS FALSE FROM visits;
-- parts_of_dates
SELECT id, year(day), quarter(day), month(day), week(day), dayofweek(day), isodow(day), isoyear(day), dayofyear(day), date_part('hour', seen), millisecond(seen), epoch(seen), epoch(day), extract(epoch FROM seen - day), last_day(day), make_date(2024, id % 12 + 1, 28) FROM visits;
-- truncating
SELECT id, date_trunc('year', day), date_trunc('quarter', day), date_trunc('month', seen), date_trunc('week', day), date_trunc('day', seen), date_trunc('hour', seen) FROM visits;
-- differences
SELECT id, date_diff('year', day, seen), date_diff('quarter', day, seen), date_diff('month', seen, day), date_diff('week', day, seen), date_diff('day', day, seen), date_diff('hour', day, seen), date_diff('minute', seen, day) FROM visits;
-- spread
SELECT ward, var_samp(cost), var_pop(dose), stddev(dose) FILTER (WHERE id > 99), stddev_pop(DISTINCT person), covar_samp(cost, dose), covar_pop(cost, id), corr(cost, dose), bool_and(cost < 190), bool_or(dose > 53), count_if(cost > 0) FROM visits GROUP BY ALL;
-- in_order
SELECT person, median(dose), median(DISTINCT id % 50), quantile_cont(id, 0.9), quantile_disc(name, 0.3), percentile_disc(0.25) WITHIN GROUP (ORDER BY day), percentile_cont(0.2) WITHIN GROUP (ORDER BY dose DESC), arg_min(name, dose), arg_max(day, seen), string_agg(name, '/' ORDER BY id DESC), string_agg(DISTINCT ward, ';' ORDER BY ward) FROM visits GROUP BY person;
-- of_nothing
SELECT median(dose), string_agg(name, ','), stddev(dose), count(*) FILTER (WHERE id > 0) FROM visits WHERE id < 0;
-- rollup
SELECT ward, name, grouping(ward, name), count(*), sum(cost), avg(dose), stddev(dose), min(day) FROM visits GROUP BY ROLLUP (ward, name);
-- cube
SELECT ward, person % 2, year(seen), count(*), count(DISTINCT name), median(dose), string_agg('x', '') FROM visits GROUP BY year(seen), CUBE (ward, person % 2) HAVING grouping(ward) = 0 OR count(*) > 9;
-- sets_of_nothing
SELECT ward, count(*), count(DISTINCT name), median(dose) FROM visits WHERE id < 0 GROUP BY GROUPING SETS ((), (ward), ());
-- rollup_of_a_constant
SELECT kind, a, b, count(*) FROM (SELECT 'visit' AS kind, ward AS a, ward AS b FROM visits) GROUP BY ROLLUP (kind, a, b);
-- multisets
(SELECT person, ward FROM visits EXCEPT ALL SELECT person, ward FROM visits WHERE id % 4 = 0) UNION ALL (SELECT person, NULL FROM visits INTERSECT ALL SELECT person % 15, NULL FROM people) UNION ALL VALUES (1.5, 'x');
-- ordered_union
SELECT id AS n FROM visits UNION SELECT -person FROM people ORDER BY n OFFSET 25 FETCH FIRST 10 ROWS ONLY;
-- ranking
SELECT id, percent_rank() OVER w, cume_dist() OVER w, last_value(cost IGNORE NULLS) OVER (PARTITION BY person ORDER BY id), stddev(dose) OVER (ORDER BY id ROWS 5 PRECEDING), avg(cost) OVER (w RANGE 30 PRECEDING), median(dose) OVER (PARTITION BY ward), count(DISTINCT name) OVER (PARTITION BY person) FROM visits WINDOW w AS (PARTITION BY ward ORDER BY cost);
-- ranges_of_time
SELECT id, count(*) OVER (ORDER BY seen RANGE BETWEEN INTERVAL 3 DAYS PRECEDING AND INTERVAL 1 HOUR FOLLOWING), sum(cost) OVER (ORDER BY day DESC RANGE BETWEEN INTERVAL 1 YEAR PRECEDING AND CURRENT ROW) FROM visits;
-- windows_of_groups
SELECT ward, person, sum(cost) / sum(sum(cost)) OVER (PARTITION BY ward) FROM visits GROUP BY ward, person QUALIFY rank() OVER (PARTITION BY ward ORDER BY sum(cost) DESC) <= 3;
-- latest
SELECT DISTINCT ON (person) *, count(*) OVER () FROM visits ORDER BY person, seen DESC;
-- full_using
SELECT person, v.person, p.person, count(*) FROM visits v FULL JOIN people p USING (person) GROUP BY ALL;
-- other_joins
SELECT count(*) FROM visits NATURAL JOIN people UNION ALL SELECT count(*) + 1000 FROM people SEMI JOIN visits USING (person) UNION ALL SELECT sum(band) FROM people p ANTI JOIN visits v ON v.person = p.person AND cost > 150;
-- lateral
SELECT p.person, v.id, n FROM people p, LATERAL (SELECT id FROM visits WHERE person = p.person ORDER BY dose DESC, id LIMIT 2) v LEFT JOIN LATERAL (SELECT count(*) AS n FROM visits WHERE id < v.id + p.band) c ON true;
-- quantified
SELECT person, person > ALL (SELECT cost FROM visits WHERE id < band * 5), person <= ANY (SELECT dose FROM visits WHERE id % 50 = person), person <> ALL (SELECT person FROM visits) FROM people;
-- correlated_rollup
SELECT person, (SELECT count(*) FROM (SELECT ward FROM visits v WHERE v.person = p.person GROUP BY ROLLUP (ward))), (SELECT median(dose) FROM visits v WHERE v.person < p.person) FROM people p;
-- correlated_full_join
SELECT person, (SELECT count(a.id) * 1000 + count(b.id) + count(*) / 100 FROM (SELECT id, ward FROM visits WHERE person = p.person) a FULL JOIN (SELECT id, ward FROM visits WHERE id < p.band * 3) b ON a.ward = b.ward) FROM people p;
-- correlated_with
SELECT person, (WITH own AS (SELECT cost FROM visits WHERE person = p.person), dear AS (SELECT cost FROM own WHERE cost > band) SELECT sum(cost) FROM dear) FROM people p;
-- regular_expressions
SELECT id, regexp_matches(name, '^ma', 'i'), name ~ 'a.n', name !~* 'E$', name SIMILAR TO '\w+', regexp_full_match(ward, '\s?[a-z]+'), regexp_extract(name, '([aeiou])(\pL)', 2), regexp_extract(name, '[^\W]+\b'), regexp_replace(name, '(.)(.)', '\2\1\\'), regexp_replace(name, 'a*', '-', 'g'), regexp_replace(CAST(day AS TEXT), '\D', '', 'g') FROM visits;
-- formats
SELECT id, strftime(seen + INTERVAL (id * 1001) MICROSECOND, '%a %A %b %B %c %d %-d %f %g %G %H %-H %I %j %m %-m %M %n %p %S %u %U %V %w %W %x %X %y %Y %z %%'), strftime('%d.%m.%Y', day), dayname(day), monthname(day), to_timestamp(id * 1.25) FROM visits;
-- reading_formats
SELECT id, strptime(strftime(seen, '%-d/%-m/%y %I %p'), '%d/%m/%y %I %p'), strptime(strftime(day, '%B %Y'), '%B %Y'), strptime(strftime(day, '%Y%j'), '%Y%j'), try_strptime('2023-02-' || id % 32, '%Y-%m-%d'), strptime('1.' || id, '%S.%f'), strptime('2020-01-01 10:00 +0' || id % 9, '%Y-%m-%d %H:%M %z') FROM visits;
-- intervals
SELECT id, CAST(seen - day AS TEXT), seen - day > INTERVAL '3 months', seen - day < '-40 days', day + id * INTERVAL '1 month', seen + (seen - day) / 2, seen - (id || ' hours')::INTERVAL, extract(day FROM seen - day), hour(seen - day), epoch(-(seen - day)), CAST(id * INTERVAL 1 MONTH AS TEXT), day + INTERVAL '1.5 days', extract(year FROM age(day, seen)), date_part('month', age(seen, day)) FROM visits;
-- aggregates_of_time
SELECT person, round(epoch(avg(seen - day))), epoch(max(seen - day)), median(day), median(seen) FROM visits GROUP BY person;
-- moving
SELECT id, median(dose) OVER (PARTITION BY ward ORDER BY id ROWS BETWEEN 7 PRECEDING AND 2 FOLLOWING), quantile_disc(name, 0.4) OVER (ORDER BY person RANGE BETWEEN 1 FOLLOWING AND 2 FOLLOWING), count(DISTINCT name) OVER (PARTITION BY person ORDER BY day), sum(DISTINCT person) OVER (ORDER BY cost) FROM visits;
-- conveniences
SELECT * EXCLUDE (dose, seen) REPLACE (upper(ward) AS ward), round(id, -1), round(cost, -1), round(dose, -1), (id - 300) // 7, cost::NUMERIC FROM visits ORDER BY ALL DESC LIMIT 50;
-- calendar
WITH RECURSIVE months (first) AS (SELECT TIMESTAMP '1969-01-01' UNION ALL SELECT first + INTERVAL 1 MONTH FROM months WHERE first < '1975-01-01') SELECT first, count(id) FROM months LEFT JOIN visits ON date_trunc('month', day) = first GROUP BY first;
-- paths
WITH RECURSIVE edges AS (SELECT id AS child, id // 3 AS parent FROM visits WHERE id > 0), tree AS (SELECT 0::BIGINT AS id, '0' AS path UNION ALL SELECT child, path || '/' || child FROM tree JOIN edges ON parent = id) SELECT * FROM tree;
-- closure
WITH RECURSIVE reach (source, target, ward) AS (SELECT person, person, NULL::TEXT FROM people UNION SELECT source, v.id % 31, v.ward FROM reach JOIN visits v ON v.person = target AND v.id % 9 = 0) SELECT * FROM reach;
-- subquery_in_a_round
WITH RECURSIVE chain (id, steps) AS (SELECT person, 0 FROM people UNION ALL SELECT (SELECT min(id) FROM visits v WHERE v.id > c.id * 2 AND cost > steps), steps + 1 FROM chain c WHERE id IS NOT NULL) SELECT * FROM chain;
-- row_values
WITH latest AS MATERIALIZED (SELECT person, max(day) FROM visits GROUP BY person) SELECT id, (person, id % 2) IN ((3, 1), (4, 0)), (person, id) <> (7, 1), ward = ANY (ARRAY['north', ' east']), (SELECT count(DISTINCT (ward, name)) FROM visits) FROM visits WHERE id > 0 AND (person, day) IN (SELECT * FROM latest);
-- first_and_most
SELECT person, first(name ORDER BY day), last(cost ORDER BY dose NULLS FIRST, id), first(ward ORDER BY id) FILTER (WHERE cost > 150), mode(CASE WHEN id % 3 = 0 THEN ward WHEN id % 3 = 1 THEN 'most' END), regr_slope(cost, dose), regr_intercept(cost, id), mean(id), quantile(id, 0.5), sum(cost > 0) FROM visits GROUP BY person;
-- other_names
SELECT id, md5(name), translate(name, 'aeé,', 'A3'), date(seen), date_add(day, INTERVAL 18 YEAR), CAST(name AS VARCHAR(3)), seen::TIMESTAMPTZ, isnan(dose) FROM visits;
