//! Search over goals, transcripts, tasks and notes.

mod forgiving;
mod meaning;
mod recall;
mod words;
