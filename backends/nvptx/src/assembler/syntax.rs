//! Finds the instructions in PTX, whether LLVM wrote them or a user did as inline assembly.
//!
//! Lines mean nothing to an instruction, which ends at its semicolon. Comments, labels, directives
//! and the braces of scopes lie between instructions, and a rewrite leaves them as they are.

use std::ops::Range;

/// One instruction, such as `@!%p1 st.v2.b8 [%rd1+2], {%r1, %r2};`.
pub struct Instruction {
    /// The predicate and a space, such as `@!%p1 `, or nothing.
    pub guard: String,
    /// Its name and modifiers, such as `st.v2.b8`.
    pub opcode: String,
    /// Its operands. A vector or an address is one.
    pub operands: Vec<String>,
    /// Its place in the text, from the guard to the semicolon.
    span: Range<usize>,
}

/// The instructions of a module, or of a piece of inline assembly.
pub fn instructions(ptx: &str) -> Vec<Instruction> {
    let code = blank_comments_and_strings(ptx);
    let (mut found, mut start) = (vec![], 0);
    while let Some(skipped) =
        code[start..].find(|c: char| !c.is_whitespace() && !"{}();".contains(c))
    {
        start += skipped;
        let rest = &code[start..];
        let after_name = rest.trim_start_matches(is_name_character).trim_start();
        let length = if rest.starts_with('.') {
            // Some directives end with their line, and a function's header at its body.
            rest.find([';', '\n', '{']).unwrap_or(rest.len())
        } else if after_name.starts_with(':') {
            rest.len() - after_name.len() + 1
        } else {
            let Some(end) = rest.find(';') else { break };
            found.push(parse(&rest[..end], start..start + end + 1));
            end
        };
        start += length;
    }
    found
}

/// The PTX, with each instruction for which there is a replacement replaced.
pub fn rewrite(ptx: &str, replacement: impl Fn(&Instruction) -> Option<String>) -> String {
    let (mut rewritten, mut copied) = (String::with_capacity(ptx.len()), 0);
    for instruction in instructions(ptx) {
        if let Some(new) = replacement(&instruction) {
            rewritten.extend([&ptx[copied..instruction.span.start], &new]);
            copied = instruction.span.end;
        }
    }
    rewritten + &ptx[copied..]
}

/// The registers, symbols and numbers in an operand.
pub fn names(operand: &str) -> impl Iterator<Item = &str> {
    operand.split(|c| !is_name_character(c)).filter(|name| !name.is_empty())
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_$%".contains(c)
}

fn parse(text: &str, span: Range<usize>) -> Instruction {
    let mut rest = text;
    if let Some(predicate) = text.strip_prefix('@') {
        let name = predicate.trim_start_matches(|c: char| c == '!' || c.is_whitespace());
        rest = name.trim_start_matches(is_name_character);
    }
    let guard = match &text[..text.len() - rest.len()] {
        "" => String::new(),
        guard => format!("{guard} "),
    };
    let rest = rest.trim_start();
    let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && !"_.:".contains(c));
    let (opcode, operands) = rest.split_at(end.unwrap_or(rest.len()));
    let mut depth = 0;
    let operands = operands.split(|c| {
        depth += i32::from("{[(".contains(c)) - i32::from("}])".contains(c));
        c == ',' && depth == 0
    });
    let operands = operands.map(str::trim).filter(|operand| !operand.is_empty());
    Instruction { guard, opcode: opcode.into(), operands: operands.map(Into::into).collect(), span }
}

/// The text with spaces in their place, so that every offset stays the same.
fn blank_comments_and_strings(ptx: &str) -> String {
    let (mut code, mut rest) = (String::with_capacity(ptx.len()), ptx);
    while let Some(start) = rest.find(['/', '"']) {
        code += &rest[..start];
        rest = &rest[start..];
        let end = match rest.as_bytes() {
            [b'/', b'/', ..] => rest.find('\n'),
            [b'/', b'*', ..] => rest[2..].find("*/").map(|end| end + 4),
            [b'"', ..] => rest[1..].find(['"', '\n']).map(|end| end + 2),
            _ => {
                code.push('/');
                rest = &rest[1..];
                continue;
            }
        };
        let (blanked, after) = rest.split_at(end.unwrap_or(rest.len()));
        code.extend(blanked.bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }));
        rest = after;
    }
    code + rest
}
