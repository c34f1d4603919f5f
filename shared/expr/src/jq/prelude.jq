# What jq has and jaq lacks or does differently. These come after jaq's definitions and hide them.

# Nothing is printed.
def debug: .;
def debug(messages): .;
def stderr: .;

# Paths
def del(targets): delpaths([path(targets)]);
def leaf_paths: paths(scalars);
def pick(targets):
  . as $whole | reduce path(targets) as $path (null; setpath($path; $whole | getpath($path)));
def walk(visit):
  def descend: if isarray then map(descend) elif isobject then map_values(descend) end | visit;
  descend;

# Objects and arrays
def from_entries:
  def key: .key // .k // .name // .Name // .K // .Key | tostring;
  def value: if has("value") then .value elif has("v") then .v else .Value end;
  map({(key): value}) | add // {};
def with_entries(change): to_entries | map(change) | from_entries;
def reverse: if isstring then explode | [.[length - 1 - range(length)]] | implode
  else [.[length - 1 - range(length)]] end;
def flatten($depth):
  if $depth < 0 then error("flatten depth must not be negative")
  else [.[] | if isarray and $depth > 0 then flatten($depth - 1)[] end] end;
def flatten: flatten(infinite);
def transpose: [range(map(length) | max // 0) as $column | map(.[$column])];
def toarray: if isarray then . else [.] end;
def IN(candidates): . as $wanted | any(candidates; . == $wanted);
def IN(wanted; candidates): [candidates] as $candidates | any(wanted; IN($candidates[]));
def INDEX(rows; id): [rows | {(id | tostring): .}] | add // {};
def INDEX(id): INDEX(.[]; id);
def JOIN($index; rows; id): rows | [., $index[id]];
def JOIN($index; rows; id; combine): JOIN($index; rows; id) | combine;
def JOIN($index; id): [JOIN($index; .[]; id)];

# Streams
def tostream:
  def events($at):
    if (isarray or isobject) and length > 0
    then keys_unsorted as $keys
      | ($keys[] as $key | .[$key] | events($at + [$key])), [$at + $keys[-1:]]
    else [$at, .] end;
  events([]);
def fromstream(events):
  foreach events as $event ({};
    if .done then {} end
    | ($event | length == 2) as $is_leaf
    | if $is_leaf then setpath(["value"] + $event[0]; $event[1]) end
    | .done = (($event[0] | length) == if $is_leaf then 0 else 1 end);
    select(.done).value);

# Strings
def ltrimstr($prefix):
  if isstring and ($prefix | isstring) and startswith($prefix) then .[$prefix | length:] end;
def rtrimstr($suffix):
  if isstring and ($suffix | isstring) and endswith($suffix) then .[:length - ($suffix | length)] end;
def trimstr($affix): ltrimstr($affix) | rtrimstr($affix);

# Regular expressions
def _named: [.captures[] | select(.name) | {(.name): .string}] | add // {};
def match($regex; $flags): _matches($regex; $flags)[];
def capture($regex; $flags): match($regex; $flags) | _named;
def scan($regex; $flags):
  match($regex; $flags + "g") | if .captures == [] then .string else [.captures[].string] end;
def split($regex; $flags): _between_matches($regex; $flags + "g");
def splits($regex; $flags): split($regex; $flags)[];
def sub($regex; replacement; $flags):
  _matches($regex; $flags) as $matches
  | _between_matches($regex; $flags)
  | [.[0], (range($matches | length) as $i
      | ($matches[$i] | _named | "" + first(replacement)), .[$i + 1])]
  | join("");
def gsub($regex; replacement; $flags): sub($regex; replacement; $flags + "g");
def test($regex): ($regex | toarray) as [$regex, $flags] | test($regex; $flags);
def match($regex): ($regex | toarray) as [$regex, $flags] | match($regex; $flags);
def capture($regex): match($regex) | _named;
def scan($regex): scan($regex; null);
def splits($regex): splits($regex; null);
def sub($regex; replacement): sub($regex; replacement; null);
def gsub($regex; replacement): gsub($regex; replacement; null);

# Dates
def todate: strftime("%Y-%m-%dT%H:%M:%SZ");
def todateiso8601: todate;

# Formats
def _replace($old; $new): . / $old | join($new);
def _row(text; $separator):
  if isarray then map(if isstring then text end) | join($separator)
  else error("only an array can be formatted as a row, not \(type)") end;
def @csv: _row("\"" + _replace("\""; "\"\"") + "\""; ",");
def @tsv:
  _row(_replace("\\"; "\\\\") | _replace("\t"; "\\t") | _replace("\n"; "\\n")
    | _replace("\r"; "\\r"); "\t");
def @base64d: tostring | . + ["", "", "==", "="][length % 4] | decode_base64;
