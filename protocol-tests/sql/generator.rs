//! Random expressions that both DuckDB and kafletch accept.

use fastrand::Rng;

/// In a template, a capital letter after `$` stands for an expression of one type: Integer, Float,
/// decimal Number, Text, Boolean, Date or timeStamp. `$K` is a small count, and `$X` is one type,
/// chosen at random, for the whole template.
pub fn expression(rng: &mut Rng, kind: char, depth: u32) -> String {
    let (leaves, own) = templates(kind);
    let template = match rng.u8(..10) {
        _ if depth == 0 || own.is_empty() => rng.choice(leaves),
        0 => rng.choice(leaves),
        1 => rng.choice(CHOICES),
        _ => rng.choice(own),
    };
    let any = if CHOICES.contains(template.unwrap()) { kind } else { rng.choice(KINDS).unwrap() };
    let mut parts = template.unwrap().split('$');
    let mut text = parts.next().unwrap().to_owned();
    for part in parts {
        match part.chars().next().unwrap() {
            'X' => text += &expression(rng, any, depth - 1),
            kind @ 'A'..='Z' => text += &expression(rng, kind, depth - 1),
            other => text.extend(['$', other]),
        }
        text += &part[1..];
    }
    format!("({text})")
}

pub const KINDS: [char; 7] = ['I', 'F', 'N', 'T', 'B', 'D', 'S'];

const CHOICES: &[&str] = &[
    "CASE WHEN $B THEN $X ELSE $X END",
    "CASE WHEN $B THEN $X WHEN $B THEN $X END",
    "CASE $K WHEN 1 THEN $X WHEN -2 THEN $X END",
    "coalesce($X, $X)",
    "nullif($X, $X)",
    "if($B, $X, $X)",
    "greatest($X, $X)",
    "least($X, $X, $X)",
];

#[rustfmt::skip]
fn templates(kind: char) -> (&'static [&'static str], &'static [&'static str]) {
    match kind {
        'K' => (&["k", "k", "0", "1", "2", "-2", "5"], &[]),
        'I' => (&["i", "i", "k", "3::BIGINT", "(-7)::BIGINT"], &[
            "$I + $I", "$I - $I", "$I * $I", "$I // $I", "$I % $I", "-$I", "abs($I)", "length($T)",
            "strpos($T, $T)", "TRY_CAST($T AS BIGINT)", "CAST($F AS BIGINT)", "CAST($N AS BIGINT)",
            "CAST($B AS BIGINT)", "TRY_CAST($I AS INTEGER)::BIGINT", "$D - $D", "year($S)", "month($D)",
            "day($S)", "hour($S)", "minute($S)", "second($S)", "EXTRACT(dow FROM $S)",
            "date_part('week', $S)", "date_part('doy', $D)", "epoch_us($S)",
        ]),
        'F' => (&["f", "f", "25e-1", "1e0"], &[
            "$F + $F", "$F - $I", "$N * $F", "$F / $F", "$I / $I", "$N / $K", "$F % $F", "-$F", "abs($F)",
            "round($F)", "round($F, 2)", "round($F, -1)", "floor($F)", "ceil($F)", "sqrt($F)", "pow($F, 2)",
            "TRY_CAST($T AS DOUBLE)", "CAST($I AS DOUBLE)", "epoch($S)",
        ]),
        'N' => (&["n", "n", "12.50::DECIMAL(20, 2)"], &[
            "$N + $N", "$N - $K", "$N * $K", "$N % $N", "-$N", "abs($N)", "round($N, 1)::DECIMAL(30, 2)",
            "floor($N)::DECIMAL(30, 2)", "ceil($N)::DECIMAL(30, 2)", "(n * 1.05)::DECIMAL(30, 2)",
            "TRY_CAST($T AS DECIMAL(6, 2))::DECIMAL(30, 2)", "TRY_CAST($I AS DECIMAL(6, 2))::DECIMAL(30, 2)",
        ]),
        'T' => (&["t", "t", "u", "'é'", "'a'", "''"], &[
            "$T || $T", "concat($T, $I, $S)", "lower($T)", "upper($T)", "trim($T)", "ltrim($T, 'aé')",
            "rtrim($T)", "substring($T, $K)", "substring($T, $K, $K)", "left($T, $K)", "right($T, $K)",
            "lpad($T, ($K)::INTEGER, 'éx')", "rpad($T, 7, '-')", "replace($T, $T, $T)", "split_part($T, u, $K)",
            "sha256($T)", "md5($T)", "replace(CAST($X AS VARCHAR), '-nan', 'nan')", "regexp_extract($T, '([a-c]+)(.)', 2)",
            "regexp_replace($T, '(\\d)', '<\\1>', 'g')", "regexp_replace($T, '[aé]', '')",
            "strftime($S, '%Y-%m-%d %H:%M:%S.%g %j %a')", "json_extract_string(j, '$.a[1].b')",
            "json_extract(j, '$.a')::VARCHAR", "j ->> 'c'",
        ]),
        'B' => (&["b", "b", "true", "false"], &[
            "$X = $X", "$X <> $X", "$X < $X", "$X >= $X", "$I <= $F", "$N > $I", "$D < $S", "$S > '2024-02-29'",
            "$X IS DISTINCT FROM $X", "$X IS NULL", "$B IS NOT TRUE", "$B AND $B", "$B OR $B OR $B", "NOT $B",
            "$X BETWEEN $X AND $X", "$X IN ($X, $X)", "$I IN (1, 3, -7)", "$T NOT IN ('a', 'é', NULL)",
            "$T LIKE '%a_%'", "$T NOT LIKE u", "$T ILIKE '%É%'", "$T LIKE '%!%' ESCAPE '!'", "contains($T, $T)",
            "starts_with($T, $T)", "ends_with($T, $T)", "regexp_matches($T, '^a.c', 'i')", "isnan($F)",
            "TRY_CAST($T AS BOOLEAN)",
        ]),
        'D' => (&["d", "d", "DATE '2024-01-31'"], &["$D + ($K)::INTEGER", "$D - 400", "CAST($S AS DATE)"]),
        _ => (&["s", "s", "TIMESTAMP '2023-12-31 23:59:59.5'"], &[
            "$S + INTERVAL 1 MONTH", "$S - INTERVAL '1 year 2 days 3 hours'", "$D + INTERVAL 90 MINUTE",
            "$S + ($S - $S)", "date_trunc('hour', $S)", "date_trunc('week', $S)::TIMESTAMP",
            "date_trunc('quarter', $S)::TIMESTAMP", "CAST($D AS TIMESTAMP)", "epoch_ms(k * 123456789)",
            "CAST(CAST($S AS VARCHAR) AS TIMESTAMP)", "strptime(strftime($S, '%d/%m/%Y %H'), '%d/%m/%Y %H')",
        ]),
    }
}
