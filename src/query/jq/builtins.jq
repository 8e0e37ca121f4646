# jq's builtins that jaq lacks, or defines with other results. Each hides jaq's definition of the same name.

# Paths
def del(targets): delpaths([path(targets)]);
def leaf_paths: paths(scalars);
def pick(targets): . as $input | reduce path(targets) as $path (null; setpath($path; $input | getpath($path)));
def map_values(change): .[] |= change;
def walk(change): def visit: (if isarray then map(visit) elif isobject then .[] |= visit end) | change; visit;

# Arrays and objects
def toarray: if isarray then . else [.] end;
def reverse: . as $items | [range(length - 1; -1; -1) | $items[.]];
def flatten($depth):
  def items($left): .[] | if isarray and $left > 0 then items($left - 1) end;
  if $depth < 0 then error("flatten depth must not be negative") else [items($depth)] end;
def flatten: flatten(infinite);
def transpose: . as $rows | [range(map(length) | max // 0) as $column | $rows | map(.[$column])];
def combinations:
  . as $lists
  | def extend: if length == ($lists | length) then . else . + ($lists[length][] | [.]) | extend end;
  [] | extend;
def combinations($count): [range($count) as $_ | .] | combinations;
def from_entries:
  reduce .[] as $entry ({};
    .[$entry | .key // .Key // .name // .Name] = ($entry | if has("value") then .value else .Value end));
def with_entries(change): to_entries | map(change) | from_entries;
def in(container): . as $key | container | has($key);
def inside(whole): . as $part | whole | contains($part);
def index($wanted): indices($wanted)[0];
def rindex($wanted): indices($wanted)[-1];
def IN(candidates): . as $value | any(candidates; . == $value);
def IN(source; candidates): any(source == candidates; .);
def INDEX(rows; key): reduce rows as $row ({}; .[$row | key | tostring] = $row);
def INDEX(key): INDEX(.[]; key);
def JOIN($table; rows; key): rows | [., $table[key]];
def JOIN($table; rows; key; merge): JOIN($table; rows; key) | merge;
def JOIN($table; key): [JOIN($table; .[]; key)];

# Streams
def tostream:
  def events($path):
    if (isarray or isobject) and length > 0 then
      keys_unsorted as $keys | ($keys[] as $key | .[$key] | events($path + [$key])), [$path + $keys[-1:]]
    else [$path, .] end;
  events([]);
def fromstream(events):
  foreach events as $event ({};
    (if .is_whole then {} end)
    | if ($event | length) == 2 then setpath(["value"] + $event[0]; $event[1]) end
    | .is_whole = ($event[0] | length) + ($event | length) == 2;
    select(.is_whole).value);
def truncate_stream(events): . as $depth | null | events | select(.[0] | length > $depth) | .[0] |= .[$depth:];

# Each run has one input.
def inputs: empty;
def input: error("No more inputs");

# Strings
def toboolean:
  if . == true or . == "true" then true
  elif . == false or . == "false" then false
  else error("\(tojson) cannot be parsed as a boolean") end;
def trimstr($edge): ltrimstr($edge) | rtrimstr($edge);
def _cell(text): if isstring then text elif . == null then "" elif isarray or isobject then
  error("\(type) cannot be joined into a string") else tojson end;
def join($separator): [.[] | $separator, _cell(.)] | .[1:] | add // "";
def _replace($old; $new): split($old) | join($new);
def _row: if isarray then . else error("\(type) cannot be a row; only an array can") end;
def @json: tojson;
def @csv: _row | map(_cell("\"" + _replace("\""; "\"\"") + "\"")) | join(",");
def @tsv:
  _row | map(_cell(_replace("\\"; "\\\\") | _replace("\t"; "\\t") | _replace("\n"; "\\n") | _replace("\r"; "\\r")))
  | join("\t");
def @sh: toarray | map(if . == null then "null" else _cell("'" + escape_sh + "'") end) | join(" ");

# Dates
def todate: strftime("%Y-%m-%dT%H:%M:%SZ");
def todateiso8601: todate;

# Regular expressions. With one argument, a pattern may also be [pattern, flags].
def _named_groups: [.captures[] | select(.name) | {key: .name, value: .string}] | from_entries;
def test($pattern; $flags): _test($pattern; $flags);
def match($pattern; $flags): _cut($pattern; $flags)[] | objects;
def capture($pattern; $flags): match($pattern; $flags) | _named_groups;
def test($pattern): ($pattern | toarray) as [$pattern, $flags] | test($pattern; $flags);
def match($pattern): ($pattern | toarray) as [$pattern, $flags] | match($pattern; $flags);
def capture($pattern): match($pattern) | _named_groups;
def scan($pattern; $flags): match($pattern; "g" + $flags) | if .captures == [] then .string else [.captures[].string] end;
def scan($pattern): scan($pattern; null);
def splits($pattern; $flags): _cut($pattern; "g" + $flags)[] | strings;
def splits($pattern): splits($pattern; null);
def split($pattern; $flags): [splits($pattern; $flags)];
def sub($pattern; replacement; $flags):
  . as $input
  | _cut($pattern; $flags) | map(if isobject then [_named_groups | replacement] end)
  | (map(arrays | length) | max // 0) as $results
  | if $results == 0 then $input else range($results) as $result | map(if isarray then .[$result] end) | add end;
def sub($pattern; replacement): sub($pattern; replacement; null);
def gsub($pattern; replacement; $flags): sub($pattern; replacement; "g" + $flags);
def gsub($pattern; replacement): sub($pattern; replacement; "g");
