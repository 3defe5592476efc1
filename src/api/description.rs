//! The OpenAPI description, which is generated from the routes and their types.
#![expect(dead_code, reason = "these types are only described")]

use utoipa::{
    IntoResponses, OpenApi, ToSchema,
    openapi::security::{Http, HttpAuthScheme, SecurityScheme},
};

use super::{answers, error::ApiError};

#[derive(OpenApi)]
#[openapi(
    info(
        title = "chessprint",
        description = "Who played some chess games, what they will play, and how a game will end. An answer is an array of \
                       the lines that the command of the same name prints with `--json`.\n\n\
                       **A match is a lead, and not proof.** It does not show that someone cheats or has two accounts, and \
                       a model that identifies players can also unmask them."
    ),
    paths(answers::identify, answers::verify, answers::similar, answers::predict_moves, answers::predict_outcome),
    components(schemas(ApiError)),
    security(("token" = []))
)]
struct Description;

pub fn as_json() -> serde_json::Result<String> {
    let mut description = Description::openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    description.components.get_or_insert_default().add_security_scheme("token", bearer);
    description.to_pretty_json()
}

/// PGN, JSON, CSV or Parquet. It may be compressed, or an archive of such files.
#[derive(ToSchema)]
#[schema(
    value_type = String,
    format = Binary,
    example = "[White \"alder\"]\n[Black \"birch\"]\n\n1. e4 e5 2. Nf3 Nc6 3. Bb5 a6 4. Ba4 Nf6 5. O-O Be7 *\n"
)]
pub struct GamesFile(Vec<u8>);

/// Two sets of games.
#[derive(ToSchema)]
pub struct TwoFiles {
    #[schema(inline)]
    first: GamesFile,
    #[schema(inline)]
    second: GamesFile,
}

#[derive(IntoResponses)]
pub enum Refusals {
    /// A parameter is wrong, or the body has no games that can be used.
    #[response(status = 400)]
    Wrong(ApiError),
    /// The token is missing or wrong.
    #[response(status = 401)]
    NoToken(ApiError),
    /// The service was started without the model for this.
    #[response(status = 404)]
    NotServed(ApiError),
    /// The body, its unpacked size, its games, its positions or `top` is past the service's limit.
    #[response(status = 413)]
    TooLarge(ApiError),
    /// The queue is full, or no answer was ready in time. Try again after `Retry-After` seconds.
    #[response(status = 429)]
    Busy(ApiError),
    /// The service has failed, and its log says why.
    #[response(status = 500)]
    Failed(ApiError),
}
