//! Puts the output of an entry's credential commands into its remote settings.

use http::{HeaderName, HeaderValue};
use indexmap::IndexMap;
use url::Url;

use crate::error::{Kind, Result};
use crate::launch::{Launch, Remote, Target};
use crate::process::Spawner;
use crate::secret::{ExposeSecret, Secret};

/// Runs the `secret_commands` and the `headersHelper`. The launch's redactor learns their output.
pub async fn fill_in(spawner: &Spawner, launch: &Launch) -> Result<Remote> {
    let Target::Remote(remote) = &launch.target else {
        return Err(Kind::Failed.error("a stdio server has no remote settings"));
    };
    let mut remote = remote.clone();
    if !launch.commands.secrets.is_empty() {
        let secrets = spawner.fetch_secrets(launch).await?;
        remote.url = Url::parse(&secrets.fill(remote.url.as_str())).map_err(|_| {
            Kind::InvalidSettings.error("`url` is not valid with the output of `secret_commands`")
        })?;
        let oauth = &mut remote.oauth;
        let parameters = oauth.authorize_params.iter_mut().map(|(_, value)| value);
        for text in parameters.chain(&mut oauth.client_id) {
            *text = secrets.fill(text);
        }
        let headers = remote.headers.iter_mut().chain(&mut oauth.headers).map(|(_, value)| value);
        for secret in headers.chain(&mut oauth.client_secret).chain(&mut oauth.private_key) {
            *secret = secrets.fill(secret.expose_secret()).into();
        }
    }
    if let Some(line) = &remote.headers_helper {
        // The names under which Claude Code tells a helper which server it serves.
        let env = [
            ("CLAUDE_CODE_MCP_SERVER_NAME".to_owned(), launch.server.clone()),
            ("CLAUDE_CODE_MCP_SERVER_URL".to_owned(), remote.url.to_string()),
        ];
        let output = spawner.run_credential_command(launch, "headersHelper", line, &env).await?;
        for (name, value) in parse_headers(&output)? {
            // A server may repeat the token without the `Bearer` before it.
            launch.redactor.add(value.rsplit(' ').next().unwrap_or_default().into());
            launch.redactor.add(value.as_str().into());
            remote.headers.retain(|(known, _)| !known.eq_ignore_ascii_case(&name));
            remote.headers.push((name, value.into()));
        }
    }
    Ok(remote)
}

/// The error quotes nothing of `output`, as a parser's would.
fn parse_headers(output: &Secret) -> Result<IndexMap<String, String>> {
    let is_header = |(name, value): (&String, &String)| {
        HeaderName::try_from(name).is_ok() && HeaderValue::try_from(value).is_ok()
    };
    let headers = serde_json::from_str::<IndexMap<_, _>>(output.expose_secret()).ok();
    headers.filter(|headers| headers.iter().all(is_header)).ok_or_else(|| {
        Kind::InvalidSettings
            .error("the command in `headersHelper` printed no JSON object of valid headers")
            .hint(r#"make it print only an object of strings, such as {"X-Api-Key": "VALUE"}"#)
    })
}
