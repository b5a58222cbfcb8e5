# SPDX-License-Identifier: MIT
# shellcheck shell=sh
#
# The flags that probe each function of the program "called". A guest's shell reads this too.

# with_calls COMMAND ARGUMENT...: runs COMMAND with those flags before its arguments.
# Where no debugging information is read, CALLED_RESULT gives the kind of the results.
with_calls()
{
	called_command=$1
	called_result=${CALLED_RESULT:+, $CALLED_RESULT ret}
	shift
	for called_name in plain recurses tails tails_far tails_pointer tails_unnamed chains chained \
		throws cleans catches jumps passes_jump takes_jump vanishes loses_call signals owns_stack \
		yields ends_thread exits forks executes holds stays floods; do
		set -- --call "$called_name(i32 id$called_result)" "$@"
	done
	"$called_command" --call "shop::cart::add[long](ptr _, i32 id$called_result)" \
		--call "cart::operator()(ptr _, i32 id$called_result)" "$@"
}

# with_arguments COMMAND ARGUMENT...: the same for the scene "arguments".
with_arguments()
{
	called_command=$1
	shift
	"$called_command" --call 'takes_numbers(i8 a, u16 b, f64 _, i32 c, i64 d, bool e, ptr f, hex32 g, i64 h, i16 i, i32 j, u64 k, i32 ret)' \
		--call 'takes_texts(string first, i32 between, string second, string ret)' "$@"
}
