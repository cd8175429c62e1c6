//! The Markdown shown for `/checkpoints` and after `/rewind`. Whatever a checkpoint holds stays text.

/// What the list shows of one checkpoint. An absent value is empty.
pub struct Row {
    pub id: String,
    pub name: String,
    pub created_at: String,
    pub message_count: f64,
    pub files_touched_count: f64,
    pub git_head: String,
}

pub fn list(rows: &[Row]) -> String {
    if rows.is_empty() {
        return "_No checkpoints yet._ Make one with `/checkpoint [name]` before risky refactors.".to_owned();
    }
    let bullets: Vec<_> = rows.iter().map(bullet).collect();
    format!("## Checkpoints\n\n{}\n\nGo back to one with `/rewind <id>`.", bullets.join("\n"))
}

fn bullet(row: &Row) -> String {
    let title = match (plain_text(&row.name), code_span(&row.id)) {
        (name, id) if name.is_empty() => id,
        (name, id) => format!("**{name}** ({id})"),
    };
    let count = |number: f64, noun| format!("{number} {noun}{}", if number == 1.0 { "" } else { "s" });
    let messages = count(row.message_count, "message");
    let files = count(row.files_touched_count, "file");
    let git = if row.git_head.is_empty() { String::new() } else { format!(" · git {}", code_span(&row.git_head)) };
    format!("- {title}\n  {} · {messages} · {files} touched{git}", time(&row.created_at))
}

/// The time begins a line, where even `1.` or `-` would be markup, so anything but a date is shown as code.
fn time(created_at: &str) -> String {
    let time: String = created_at.replacen('T', " ", 1).chars().take(19).collect();
    let is_date = time.starts_with(|first: char| first.is_ascii_digit())
        && time.chars().all(|character| character.is_ascii_digit() || "-: Z".contains(character));
    if is_date || time.is_empty() { time } else { code_span(&time) }
}

pub fn rewind_hint(git_head: &str, files_touched: &[String]) -> String {
    const WARNING: &str = "**Files were NOT restored**, only the conversation.";
    if !is_plain_revision(git_head) {
        let files: Vec<_> = files_touched.iter().map(|path| code_span(path)).collect();
        let advice = if files.is_empty() { String::new() } else { format!(" Check these: {}", files.join(", ")) };
        return format!("{WARNING} The checkpoint names no commit to take them from.{advice}");
    }
    let words: Vec<_> = files_touched.iter().map(|path| shell_word(&literal_pathspec(path))).collect();
    let paths = if words.is_empty() { ".".to_owned() } else { words.join(" ") };
    let script = format!("git stash  # sets your uncommitted changes aside\ngit checkout {git_head} -- {paths}");
    let fence = backticks_around(&script, 3);
    format!("{WARNING} To take them from the checkpoint's commit:\n\n{fence}bash\n{script}\n{fence}")
}

/// Whether the shell and git both take it as one revision. A stored file could hold a command or an option here.
fn is_plain_revision(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|character| character.is_ascii_alphanumeric() || "._/-".contains(character))
}

/// Git expands wildcards itself, whatever the shell's quotes say.
fn literal_pathspec(path: &str) -> String {
    let has_magic = path.starts_with(':') || path.contains(['*', '?', '[', '\\']);
    if has_magic { format!(":(literal){path}") } else { path.to_owned() }
}

fn shell_word(text: &str) -> String {
    let quoted = text.chars().map(|character| match character {
        '\'' => r"'\''".to_owned(),
        // The shell would end the word here, and so name another file.
        '\0' => char::REPLACEMENT_CHARACTER.to_string(),
        // Neither Markdown nor a terminal passes these on unchanged.
        control if control.is_ascii_control() => format!(r"'$'\x{:02x}''", control as u8),
        other => other.to_string(),
    });
    format!("'{}'", quoted.collect::<String>())
}

fn on_one_line(text: &str) -> String {
    text.replace(|character: char| character.is_control() || matches!(character, '\u{2028}' | '\u{2029}'), " ")
}

/// Escapes only what would be markup in the middle of a line, since many hosts show the Markdown as it is.
fn plain_text(text: &str) -> String {
    let characters: Vec<char> = on_one_line(text).trim().chars().collect();
    let is_word = |index: usize| characters.get(index).is_some_and(|character| character.is_alphanumeric());
    let mut escaped = String::new();
    for (index, &character) in characters.iter().enumerate() {
        let is_markup = match character {
            '_' => !(is_word(index.wrapping_sub(1)) && is_word(index + 1)),
            '&' => is_word(index + 1) || characters.get(index + 1) == Some(&'#'),
            other => r"\`*[]<~".contains(other),
        };
        escaped.extend(is_markup.then_some('\\'));
        escaped.push(character);
    }
    escaped
}

fn code_span(text: &str) -> String {
    let text = on_one_line(text);
    let fence = backticks_around(&text, 1);
    // A renderer takes one space off each end.
    let padding = if text.is_empty() || text.starts_with(['`', ' ']) || text.ends_with(['`', ' ']) { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}

/// More backticks than `text` has in a row.
fn backticks_around(text: &str, least: usize) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}
