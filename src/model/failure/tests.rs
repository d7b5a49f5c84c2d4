use super::Diagnosis::*;
use super::*;

/// 2027-01-01 at midnight, UTC.
const NEW_YEAR: i64 = 1_798_761_600;

fn diagnose(status: u16, body: &str) -> Diagnosis {
    let complaint = Complaint { status: Some(status).filter(|status| *status > 0), ..Complaint::passing(body) };
    complaint.diagnose(Usec((NEW_YEAR - 7200) * 1_000_000))
}

#[test]
fn each_servers_overflow_is_recognised_with_its_window() {
    for (status, body, window) in [
        (400, "prompt is too long: 213462 tokens > 200000 maximum", Some(200_000)),
        (400, "input length and `max_tokens` exceed context limit: 188240 + 21333 > 200000", Some(200_000)),
        (400, "This model's maximum context length is 32768 tokens. However, you requested 40000", Some(32_768)),
        (400, "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).", Some(1 << 20)),
        (400, r#"{"type":"exceed_context_size_error","n_prompt_tokens":9000,"n_ctx":8192}"#, Some(8192)),
        (400, "Prompt contains 40000 tokens, too large for model with 32768 maximum context length", Some(32_768)),
        (429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 35000.", Some(30_000)),
        (0, r#"{"code":"context_length_exceeded"} Your input exceeds the context window of this model."#, None),
        (413, "<html>Payload</html>", None),
    ] {
        assert_eq!(diagnose(status, body), Overflow(window), "{body}");
    }
}

#[test]
fn a_delay_is_found_wherever_a_server_puts_it() {
    for (status, body, seconds) in [
        (429, r#"You exceeded your current quota, check your plan and billing details {"retryDelay":"37s"}"#, 37.0),
        (429, "Rate limit reached. Please try again in 1m2.5s.", 62.5),
        (429, r#"{"type":"usage_limit_reached","resets_in_seconds":9000}"#, 9000.0),
        (429, r#"{"headers":{"X-RateLimit-Reset":"1798761600000"}}"#, 7200.0),
        (
            400,
            "You have reached your specified API usage limits. You will regain access on 2027-01-01 at 00:00 UTC.",
            7200.0,
        ),
        (429, r#"{"quotaId":"GenerateRequestsPerDayPerProjectPerModel"},{"retryDelay":"5s"}"#, 3600.0),
    ] {
        let wait = Some(Duration::from_secs_f64(seconds));
        assert_eq!(diagnose(status, body), Passing(Cause::RateLimit, wait), "{body}");
    }
}

#[test]
fn what_cannot_pass_is_final_and_what_can_be_left_out_is_named() {
    for (status, body, diagnosis) in [
        (529, "Overloaded", Passing(Cause::Outage, None)),
        (0, "connection refused", Passing(Cause::Outage, None)),
        (0, "invalid peer certificate: UnknownIssuer", Final(Cause::Request)),
        (401, "invalid x-api-key", Final(Cause::Key)),
        (400, "API key not valid. Please pass a valid API key.", Final(Cause::Key)),
        (400, "Your credit balance is too low", Final(Cause::Credit)),
        (429, r#"You exceeded your current quota {"code":"insufficient_quota"}"#, Final(Cause::Credit)),
        (402, "Payment required", Final(Cause::Credit)),
        (400, r#"{"code":"content_filter"}"#, Final(Cause::Refusal)),
        (404, "model: claude-nonesuch", Final(Cause::Request)),
        (400, "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens", OutputLimit(8192)),
        (400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.", Refused(Field::MaxTokens)),
        (400, "property 'prompt_cache_key' is unsupported", Refused(Field::PromptCacheKey)),
        (400, "messages.1.content.0: Invalid `signature` in `thinking` block", Reasoning),
        (400, "unknown variant `image_url`, expected `text`", NoImages),
        (404, "No endpoints found that support image input", NoImages),
        (400, "You uploaded an unsupported image", BadImages),
        (400, "The image dimensions are too small", BadImages),
        (400, "No such revision is provisioned", Final(Cause::Request)),
        (400, r#"Verify {"param":"reasoning.summary","code":"unsupported_value"}"#, Refused(Field::ReasoningSummary)),
        (500, "Context size has been exceeded.", Passing(Cause::Outage, None)),
        (500, "image input is not supported", NoImages),
    ] {
        assert_eq!(diagnose(status, body), diagnosis, "{body}");
    }
}
