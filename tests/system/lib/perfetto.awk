# SPDX-License-Identifier: MIT
#
# Reads what protoc makes of an export, and prints one line for each event: its time, its thread,
# track or CPU, and its values. An end is given the name of the slice that Perfetto would close.

$2 == "{" {
	path[++depth] = $1
	if ($1 == "packet" || $1 == "event")
		values = name = note = type = tid = parent = ""
	if (path[depth - 1] == "event")
		type = $1
	next
}

$1 == "}" {
	ended = path[depth--]
	if (ended == "track_descriptor") {
		tracks[uuid] = tid != "" ? tid : (parent != "" ? tracks[parent] "/" : "") name
	} else if (ended == "event") {
		print time, "cpu" cpu, type values
	} else if (ended == "debug_annotations") {
		values = values " " note
	} else if (ended == "track_event") {
		if (type == "BEGIN")
			open[uuid, ++nr_open[uuid]] = name
		if (type == "END")
			name = nr_open[uuid] ? open[uuid, nr_open[uuid]--] : "NOTHING"
		print time, (uuid in tracks ? tracks[uuid] : "UNDECLARED"), type (name != "" ? " " name : "") values
	}
	next
}

{
	key = $1
	value = substr($0, index($0, ": ") + 2)
	gsub(/^"|"$/, "", value)
	if (key ~ /^[0-9]/)
		print "UNKNOWN FIELD", $0
	else if (path[depth] == "debug_annotations")
		note = key == "name:" ? value "=" note : value
	else if (key == "timestamp:")
		time = value
	else if (key == "cpu:")
		cpu = value
	else if (key == "counter_value:" || (depth > 3 && path[3] == "event"))
		values = values " " value
	else if (key ~ /^(track_)?uuid:/)
		uuid = value
	else if (key == "parent_uuid:")
		parent = value
	else if (key == "tid:")
		tid = value
	else if (key == "type:")
		type = value
	else if (key == "name:")
		name = value
}
