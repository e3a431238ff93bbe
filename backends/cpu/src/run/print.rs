//! `printf`, with its arguments in an array.

#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int};

/// Formats words as C does. A conversion that it does not know, or has no word for, stays as it is.
///
/// # Safety
/// The word of each `%s` must be the address of a string that ends with a NUL.
pub unsafe fn format(mut format: &[u8], words: &[u64]) -> String {
    let (mut text, mut words) = (vec![], words.iter());
    while let Some(start) = format.iter().position(|&byte| byte == b'%') {
        text.extend(&format[..start]);
        format = &format[start..];
        let span = |from: usize, set: &[u8]| {
            from + format[from..].iter().take_while(|byte| set.contains(byte)).count()
        };
        let flags = span(1, b"-+ #0");
        let takes_width = format.get(flags) == Some(&b'*');
        let after_star = flags + usize::from(takes_width);
        let options = span(after_star, b"-+ #.0123456789");
        let modifiers = span(options, b"hlzjt");
        let Some(&conversion) = format.get(modifiers) else { break };
        let is_long = format[options..modifiers].iter().any(|&modifier| modifier != b'h');
        let (whole, rest) = format.split_at(modifiers + 1);
        let is_known = b"diouxXcspfFeEgGaA".contains(&conversion);
        let width = (is_known && takes_width).then(|| words.next()).flatten();
        match is_known.then(|| words.next()).flatten() {
            Some(&word) => {
                let width = width.map(|&width| (width as c_int).to_string()).unwrap_or_default();
                let options = [&whole[..flags], width.as_bytes(), &whole[after_star..options]];
                // SAFETY: the caller vouches for the word.
                text.extend(unsafe { convert(&options.concat(), is_long, conversion, word) })
            }
            None if conversion == b'%' => text.push(b'%'),
            None => text.extend(whole),
        }
        format = rest;
    }
    text.extend(format);
    String::from_utf8_lossy(&text).into()
}

/// # Safety
/// As for [`format`].
unsafe fn convert(options: &[u8], is_long: bool, conversion: u8, word: u64) -> Vec<u8> {
    let is_long = is_long && b"diouxX".contains(&conversion);
    let modifier: &[u8] = if is_long { b"ll" } else { b"" };
    let format = CString::new([options, modifier, &[conversion]].concat()).unwrap_or_default();
    // SAFETY: the format has one conversion, and gets the type of argument that it takes.
    let write = |buffer: &mut [u8]| unsafe {
        let (to, room, format) = (buffer.as_mut_ptr().cast(), buffer.len(), format.as_ptr());
        match conversion {
            _ if is_long => libc::snprintf(to, room, format, word),
            b's' | b'p' => libc::snprintf(to, room, format, word as *const c_char),
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' | b'c' => {
                libc::snprintf(to, room, format, word as c_int)
            }
            _ => libc::snprintf(to, room, format, f64::from_bits(word)),
        }
    };
    let mut text = vec![0; write(&mut []).max(0) as usize + 1];
    write(&mut text);
    text.pop();
    text
}
