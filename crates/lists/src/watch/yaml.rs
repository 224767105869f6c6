//! YAML as a tree that knows its lines. Aliases are not expanded, so a small file stays small.

use yaml_rust2::parser::{Event, Parser};

use crate::ListError;

const MAX_DEPTH: usize = 32;

/// A scalar has text, a mapping has members, and any other value has neither.
#[derive(Default)]
pub(super) struct Yaml {
    /// For a member, the line of its key.
    pub line: usize,
    pub text: String,
    pub members: Vec<(String, Yaml)>,
}

impl Yaml {
    pub(super) fn get(&self, key: &str) -> Option<&Self> {
        self.members.iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    pub(super) fn members_of(&self, key: &str) -> &[(String, Self)] {
        self.get(key).map_or(&[], |value| &value.members)
    }
}

pub(super) fn documents(text: &str) -> Result<Vec<Yaml>, ListError> {
    let mut reader = Reader(Parser::new_from_str(text));
    let mut documents = Vec::new();
    loop {
        match reader.next()?.0 {
            Event::DocumentStart => documents.extend(reader.value(0)?),
            Event::StreamEnd => return Ok(documents),
            _ => {}
        }
    }
}

struct Reader<'a>(Parser<std::str::Chars<'a>>);

impl Reader<'_> {
    fn next(&mut self) -> Result<(Event, usize), ListError> {
        match self.0.next_token() {
            Ok((event, mark)) => Ok((event, mark.line())),
            Err(error) => {
                Err(ListError::at(error.marker().line(), format!("not valid YAML: {}", error.info())))
            }
        }
    }

    /// `None` at the end of the enclosing collection.
    fn value(&mut self, depth: usize) -> Result<Option<Yaml>, ListError> {
        let (event, line) = self.next()?;
        if depth > MAX_DEPTH {
            return Err(ListError::at(line, format!("the YAML is nested more than {MAX_DEPTH} deep")));
        }
        let mut value = Yaml { line, ..Yaml::default() };
        match event {
            Event::Scalar(text, ..) => value.text = text,
            Event::Alias(_) => {}
            Event::SequenceStart(..) => while self.value(depth + 1)?.is_some() {},
            Event::MappingStart(..) => {
                while let Some(key) = self.value(depth + 1)? {
                    let member = self.value(depth + 1)?.unwrap_or_default();
                    value.members.push((key.text, Yaml { line: key.line, ..member }));
                }
            }
            _ => return Ok(None),
        }
        Ok(Some(value))
    }
}
