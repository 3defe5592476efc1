//! The data of a plot, as `report.json` stores it.

use serde::{Serialize, Serializer};

/// Shares plotted against a number.
#[derive(Clone, Serialize)]
pub struct Plot {
    /// Says what the shares are.
    pub title: String,
    #[serde(rename = "across")]
    pub x_label: &'static str,
    /// Whether x is a share too. The plot then has a diagonal.
    #[serde(rename = "is_square")]
    pub is_x_share: bool,
    pub series: Vec<PlotSeries>,
}

/// One line of a plot. It is stored as `[name, points]`.
#[derive(Clone)]
pub struct PlotSeries {
    pub name: String,
    pub points: Vec<Point>,
}

/// It is stored as `[x, y]`.
#[derive(Clone, Copy)]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

impl Serialize for PlotSeries {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&self.name, &self.points).serialize(serializer)
    }
}

impl Serialize for Point {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        [self.x, self.y].serialize(serializer)
    }
}
